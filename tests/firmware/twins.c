/* Compares each assembly primitive with its portable twin, on the chip. Writes how many cases ran
 * and the line of the first that differed. tables.h holds `words`, `bytes` and `slopes`. */
#include "inkloop.h"
#include "probe.h"
#include "tables.h"

#define COUNT(table) (sizeof table / sizeof table[0])
#define APART __attribute__((noinline))
#define SAME(name, ...) check(__LINE__, inkloop_##name(__VA_ARGS__) == inkloop_c_##name(__VA_ARGS__))
#define EVERY(x) for (uint16_t x = 0, more = 1; more; more = ++x)

static uint32_t cases, failed_at, seed = 2463534242ul;

INKLOOP_INLINE void check(uint16_t line, int same)
{
    if (!same && !failed_at) {
        failed_at = line;
    }
}

static uint32_t next(void)
{
    seed ^= seed << 8;
    seed ^= seed >> 9;
    return seed ^= seed << 23;
}

APART static void read_words(uint16_t at, uint16_t along)
{
    SAME(words8, words + at % (COUNT(words) - 1), (uint8_t)along);
    SAME(word_patch, words + at % 1024, 131, (uint8_t)along, (uint8_t)(along >> 8));
#ifdef __AVR__
    SAME(byte_patch, bytes + at % 2048, 17, (uint8_t)along, (uint8_t)(along >> 8));
    SAME(words16, words + at % (COUNT(words) - 1), along);
    SAME(slopes8, slopes + at % COUNT(slopes), (uint8_t)along);
    SAME(slopes16, slopes + at % COUNT(slopes), along);
#endif
    cases++;
}

#define BOOST4(x, k) SAME(boost, x, k); SAME(boost, x, k + 1); SAME(boost, x, k + 2); SAME(boost, x, k + 3)

APART static void boost(int16_t x)
{
    BOOST4(x, 1); BOOST4(x, 5); BOOST4(x, 9); BOOST4(x, 12);
}

#ifdef __AVR__
static const uint16_t edges[] = { 0, 1, 2, 0x7F, 0x80, 0xFF, 0x100, 0x101, 0x7F00, 0x7FFE, 0x7FFF,
                                  0x8000, 0x8001, 0x80FF, 0xFF00, 0xFF80, 0xFFFE, 0xFFFF };

INKLOOP_INLINE void locate(int16_t x, uint8_t spans)
{
    const inkloop_place16_t wide = inkloop_locate16(x, spans), c = inkloop_c_locate16(x, spans);
    const inkloop_place8_t narrow = inkloop_locate8(x, spans), c8 = inkloop_c_locate8(x, spans);
    check(__LINE__, wide.cell == c.cell && wide.along == c.along);
    check(__LINE__, narrow.cell == c8.cell && narrow.along == c8.along);
}

APART static void arithmetic(uint16_t a, uint16_t b, uint16_t c)
{
    SAME(lerp16, (int16_t)a, (int16_t)b, c);
    SAME(lerp8, (int16_t)a, (int16_t)b, (uint8_t)c);
    SAME(product, a, b);
    SAME(row, a & 255, b & 255, c & 127);
    SAME(bytes16, bytes + a % (COUNT(bytes) - 1), c);
    SAME(bytes8, bytes + a % (COUNT(bytes) - 1), (uint8_t)c);
    if (a != b) {
        SAME(quotient, (uint32_t)(a < b ? a : b) << 16 | c, a < b ? b : a);
    }
    locate((int16_t)a, (uint8_t)b ? (uint8_t)b : 1);
}

/* Primitives that specialise on constants: every path, on every x. */
APART static void constants(uint16_t x)
{
    locate((int16_t)x, 1); locate((int16_t)x, 2); locate((int16_t)x, 16); locate((int16_t)x, 255);
    SAME(lerp16, INT16_MIN, INT16_MAX, x); SAME(lerp16, INT16_MAX, INT16_MIN, x);
    SAME(lerp16, 1234, -77, x); SAME(lerp16, -300, -45, x);
    SAME(scale, x, 0x10000ul, 0x8001FFFFul); SAME(scale, x, 0x20000ul, 0x00FF0000ul);
    SAME(scale, x, 0x40000ul, 0xFFFF8000ul); SAME(scale, x, 0xFFul, 0x000080FFul);
    SAME(scale, x, 0x1FEul, 0xFF018000ul); SAME(scale, x, 0x400F00ul, 0x80028780ul);
    SAME(scale, x, 0x3A7C1ul, 0x7FFFFFFFul); SAME(scale, x, 0x100000ul, 0x1234FFFFul);
    SAME(scale, x, 0xFFFFFFFFul, 0xFFFFFFFFul); SAME(scale, x, 0x5000001ul, 0x00FFFF01ul);
}
#endif

int main(void)
{
#ifdef EXHAUSTIVE
    /* Every x among every number of spans; every pair of byte cells here at every fraction. */
    for (uint16_t spans = EXHAUSTIVE; spans < 256; spans += 4) {
        EVERY(x) { locate((int16_t)x, spans ? (uint8_t)spans : 1); cases++; }
    }
    for (uint16_t at = 0; at < COUNT(bytes) - 1; at++) {
        for (uint16_t along = 0; along < 256; along++) {
            SAME(bytes8, bytes + at, (uint8_t)along);
            cases++;
        }
    }
#else
    EVERY(x) {
        boost((int16_t)x);
#ifdef __AVR__
        constants(x);
#endif
    }
#ifdef __AVR__
    for (uint16_t i = 0; i < COUNT(edges) * COUNT(edges) * COUNT(edges); i++) {
        const uint8_t n = COUNT(edges);
        arithmetic(edges[i % n], edges[i / n % n], edges[i / n / n]);
        read_words(i / n, edges[i % n]);
    }
#endif
    for (uint32_t i = 0; i < 1000000ul; i++) {
        const uint32_t first = next(), second = next();
        read_words((uint16_t)first, (uint16_t)second);
#ifdef __AVR__
        arithmetic((uint16_t)first, (uint16_t)(first >> 16), (uint16_t)(second >> 16));
#endif
    }
#endif
    probe_write(&cases, 4);
    probe_write(&failed_at, 4);
    return 0;
}
