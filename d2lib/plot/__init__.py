"""Figures. Importing these modules changes no matplotlib setting."""
