"""Non-linear pictures and features computed from frames."""
