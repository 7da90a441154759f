from rngtrace.libraries.profile import Profile, Writer

PROFILE = Profile(
    writers=[
        Writer("pyarrow.parquet.core", "ParquetWriter.__init__", (1, "where")),
        Writer("pyarrow.feather", "write_feather", (1, "dest")),
        Writer("pyarrow.csv", "write_csv", (1, "output_file")),
        Writer("pyarrow.ipc", "RecordBatchFileWriter.__init__", (1, "sink")),
        Writer("pyarrow.ipc", "RecordBatchStreamWriter.__init__", (1, "sink")),
    ]
)
