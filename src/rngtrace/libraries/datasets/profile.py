from rngtrace.libraries.profile import Profile

PROFILE = Profile(
    inner_streams_help="a streamed dataset's state_dict leaves out its shuffle buffer: on a resume, read the stream from "
    "its start and skip as many rows as were used, as with itertools.islice",
)
