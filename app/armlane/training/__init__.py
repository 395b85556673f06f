"""Fitting and offline evaluation of arms."""
