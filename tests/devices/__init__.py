"""Tests of the discovery and the choice of devices, of NUMA placement, and of ppinfo."""
