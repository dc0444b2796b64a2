"""The SQL over the tables of a host. It issues no command and sees no key."""
