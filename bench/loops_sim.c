/* The inner loop of loops_sim.py, which mirrors these structures. */
#include <math.h>
#include <stdint.h>

typedef struct {
    double low, count, top, rest;
} scale_t;

/* x' = phi x + gamma (u, load, the u before, the load before), each taken `delay` periods ago. */
typedef struct {
    long order, delay, holds, hold_steps;
    const double *phi, *gamma, *c_true, *c_sensed;
    const double *set_points, *loads, *sensor_error;
    scale_t sensor, drive;
    double dead_band, slew, start, quantised;
    double *signal, *applied, *iae;
} run_t;

/* Gains are per period; `keep` is the pole of the derivative's filter. */
typedef struct {
    double kp, ki, kd, keep, weight;
} gains_t;

typedef struct {
    void (*init)(void);
    void (*set_point)(int16_t counts);
    int (*step)(int16_t reading, int16_t *drive);
} program_t;

typedef struct {
    double integral, derivative, last;
} memory_t;

static inline double clamp(double x, double low, double high)
{
    return x < low ? low : x > high ? high : x;
}

static inline double to_counts(const run_t *run, const scale_t *scale, double value)
{
    const double counts = clamp((value - scale->low) * (1 / scale->count), 0, scale->top);
    return run->quantised ? (double)(long)(counts + 0.5) : counts;
}

static inline double to_units(const scale_t *scale, double counts)
{
    return scale->low + counts * scale->count;
}

static inline double pid(const run_t *run, const gains_t *g, memory_t *m, double r, double y)
{
    r = to_units(&run->sensor, r) - run->sensor.rest;
    y = to_units(&run->sensor, y) - run->sensor.rest;
    m->derivative = g->keep * m->derivative - g->kd * (y - m->last);
    m->last = y;
    const double direct = run->drive.rest + g->kp * (g->weight * r - y) + m->derivative;
    const double more = g->ki * (r - y);
    /* Conditional integration: the integral takes the drive up to a limit, never further. */
    const double room_below = run->drive.low - direct - m->integral;
    const double room_above = to_units(&run->drive, run->drive.top) - direct - m->integral;
    m->integral += clamp(more, room_below < 0 ? room_below : 0, room_above > 0 ? room_above : 0);
    return to_counts(run, &run->drive, direct + m->integral);
}

static inline double dot(const double *a, const double *b, long n)
{
    double sum = 0;
    for (long i = 0; i < n; i++) sum += a[i] * b[i];
    return sum;
}

/* Runs the program, or the PID if there is none. Returns the number of faults. */
long simulate(const run_t *run, const gains_t *gains, const program_t *program)
{
    const long n = run->order;
    const double far = 100 * run->sensor.count * run->sensor.top;
    double x[n], next[n], position = run->start;
    memory_t memory = {0, 0, 0};
    long faults = 0, k = 0;
    for (long i = 0; i < n; i++) x[i] = 0;
    if (program) program->init();

    for (long hold = 0; hold < run->holds; hold++) {
        const double target = to_counts(run, &run->sensor, run->set_points[hold]);
        double iae = 0;
        if (program) program->set_point((int16_t)target);
        for (long step = 0; step < run->hold_steps; step++, k++) {
            const double moved = dot(run->c_true, x, n);
            const double sensed = dot(run->c_sensed, x, n) + run->sensor_error[k];
            const double reading = to_counts(run, &run->sensor, run->sensor.rest + sensed);
            double counts;
            if (program) {
                int16_t out;
                faults += program->step((int16_t)reading, &out) != 0;
                counts = clamp(out, 0, run->drive.top);
            } else {
                counts = pid(run, gains, &memory, target, reading);
            }
            position = clamp(to_units(&run->drive, counts), position - run->slew, position + run->slew);
            run->applied[k] = position - clamp(position, -run->dead_band, run->dead_band);
            run->signal[k] = run->sensor.rest + moved;
            iae += fabs(run->set_points[hold] - run->signal[k]);
            if (fabs(moved) > far) continue; /* It has run away: stay there, short of overflow. */

            double inputs[4] = {0, 0, 0, 0};
            for (long back = 0; back < 2 && k - run->delay - back >= 0; back++) {
                const long then = k - run->delay - back;
                long its_hold = hold;
                while (then < its_hold * run->hold_steps) its_hold--;
                inputs[2 * back] = run->applied[then] - run->drive.rest;
                inputs[2 * back + 1] = run->loads[its_hold];
            }
            for (long i = 0; i < n; i++)
                next[i] = dot(run->phi + i * n, x, n) + dot(run->gamma + 4 * i, inputs, 4);
            for (long i = 0; i < n; i++) x[i] = next[i];
        }
        run->iae[hold] = iae;
    }
    return faults;
}
