"""All SQL: the service's store and the gateway's spool."""
