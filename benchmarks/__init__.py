"""Speed, memory and accuracy beside peers. Run one as `python -m benchmarks.NAME`."""
