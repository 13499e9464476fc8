"""Test the attribution methods against known evidence."""
