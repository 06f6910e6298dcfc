//! The Python extension, linked from the optimised library that the suite is built with.

extern crate multiway;
