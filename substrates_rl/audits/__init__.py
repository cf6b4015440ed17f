"""Audits of the information that a small sprite size loses."""
