"""Tests of pprun. They find it through PPRUN, and need the folder above on PYTHONPATH."""
