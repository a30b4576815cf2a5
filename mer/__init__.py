"""Recognise emotion in music."""
