"""Tests with ActiveMQ's clients."""
