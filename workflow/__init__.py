"""Gauge-fixed weights with uncertainty for sequence-to-function data."""
