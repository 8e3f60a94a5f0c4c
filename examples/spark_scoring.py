"""Scores a Parquet data set on Apache Spark.

    spark-submit examples/spark_scoring.py MODEL INPUT OUTPUT

The model's inputs are read from the columns of the same names, and its outputs become new columns.
Only the driver reads MODEL. The executors need the packages tenon, pandas and pyarrow.
"""

import argparse
from typing import Any

import pandas as pd
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

import tenon

SPARK_TYPES = {
    "bool": "boolean",
    "float32": "float",
    "float64": "double",
    "int32": "int",
    "int64": "bigint",
    "object": "binary",
}


def column_type(output: tenon.TensorInfo) -> str:
    """A row of the output: a number, or an array of all its numbers."""
    element = SPARK_TYPES[str(output.dtype)]
    return element if output.shape and len(output.shape) == 1 else f"array<{element}>"


def score(spark: SparkSession, model: tenon.Model, rows: DataFrame) -> DataFrame:
    signature = model.signatures["serving_default"]
    types = {name: column_type(output) for name, output in signature.outputs.items()}
    # Each Python worker unpickles a broadcast once, and keeps it for all its tasks.
    shared = spark.sparkContext.broadcast(model)

    def predict(batch: pd.DataFrame) -> pd.DataFrame:
        columns: dict[str, Any] = shared.value(batch)
        for name, values in columns.items():
            if types[name].startswith("array"):
                columns[name] = list(values.reshape(len(batch), -1))
        return pd.DataFrame(columns)

    schema = ", ".join(f"`{name}` {kind}" for name, kind in types.items())
    scores = F.pandas_udf(predict, schema)(F.struct(*signature.inputs))
    return rows.withColumn("scores", scores).select("*", "scores.*").drop("scores")


def main() -> None:
    parser = argparse.ArgumentParser(description="Scores a Parquet data set on Apache Spark.")
    for name in ("model", "input", "output"):
        parser.add_argument(name)
    arguments = parser.parse_args()
    # Spark gives each task one core.
    model = tenon.load(arguments.model, threads=1)
    with SparkSession.builder.appName("tenon").getOrCreate() as spark:
        score(spark, model, spark.read.parquet(arguments.input)).write.parquet(arguments.output)


if __name__ == "__main__":
    main()
