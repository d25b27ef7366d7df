//! The rules of measuring, on the fake backend with paused time.

mod life;
mod steps;
mod support;
mod together;
