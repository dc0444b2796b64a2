"""The `idledger` command."""
