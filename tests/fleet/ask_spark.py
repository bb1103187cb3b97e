"""ask_spark.py VIEWS QUERY...: prints a JSON array of each query's rows, from a local Spark."""

import json
import os
import sys
import tempfile
from pathlib import Path

from pyspark.sql import SparkSession


def main() -> None:
    views, *queries = sys.argv[1:]
    os.environ.update(SPARK_LOCAL_IP="127.0.0.1", SPARK_LOCAL_HOSTNAME="localhost", PYSPARK_PYTHON=sys.executable)
    spark = (
        SparkSession.builder.master("local[1]")
        .config("spark.driver.bindAddress", "127.0.0.1")
        .config("spark.driver.host", "127.0.0.1")
        .config("spark.ui.enabled", "false")
        .config("spark.local.dir", tempfile.gettempdir())
        # These only shorten so small a job.
        .config("spark.sql.shuffle.partitions", "1")
        .config("spark.sql.codegen.wholeStage", "false")
        .config("spark.driver.extraJavaOptions", "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC")
        .getOrCreate()
    )
    for statement in Path(views).read_text().split(";\n")[:-1]:
        spark.sql(statement)
    print(json.dumps([[row.asDict() for row in spark.sql(query).collect()] for query in queries], default=str))
    spark.stop()


if __name__ == "__main__":
    main()
