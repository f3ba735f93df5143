"""Speed as ratios beside a peer. Run each from the repository's root: python -m benchmarks.NAME"""
