"""From a floating-point controller to integers and C, and the model file that holds both."""
