"""Keeps the ledger and a host application in step."""
