"""Forward and backward passes, which bench/run_production.py runs with --gradients."""
