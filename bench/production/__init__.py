"""The cases that bench/run_production.py runs on the operators of this folder."""
