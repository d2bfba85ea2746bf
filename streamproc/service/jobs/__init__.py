"""Fit tasks, and the pool of processes that runs them."""

__all__ = ["fit_pool", "fit_task"]
