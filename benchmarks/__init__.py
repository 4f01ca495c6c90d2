"""Each feature timed beside its fastest peer, in one run. Run `python -m benchmarks --help`."""
