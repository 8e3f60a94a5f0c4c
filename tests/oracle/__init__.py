"""Compares Tenon with real TensorFlow. `cases.py` says how to write a table of cases."""

from oracle.arrays import (
    COMPLEX,
    FLOATING,
    HALVES,
    INTEGER,
    NUMERIC,
    REAL,
    SIGNED,
    SPECIAL_FLOATS,
    UNSIGNED,
    array,
    assert_same,
    bfloat16,
    sample,
)
from oracle.cases import Case, Refused, table
from oracle.driver import BUILD, Session, TenonError
from oracle.gradients import Gradient, doubles

__all__ = [
    "BUILD",
    "COMPLEX",
    "FLOATING",
    "HALVES",
    "INTEGER",
    "NUMERIC",
    "REAL",
    "SIGNED",
    "SPECIAL_FLOATS",
    "UNSIGNED",
    "Case",
    "Gradient",
    "Refused",
    "Session",
    "TenonError",
    "array",
    "assert_same",
    "bfloat16",
    "doubles",
    "sample",
    "table",
]
