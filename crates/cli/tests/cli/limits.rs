//! Inputs that must not take more time or memory than their job needs, or that pass a stated limit.
