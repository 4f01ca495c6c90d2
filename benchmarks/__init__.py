"""Each feature timed beside its fastest peer, or its floor, in one run. Run `python -m benchmarks --help`."""
