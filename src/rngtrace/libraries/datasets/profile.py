from rngtrace.libraries.profile import Profile
from rngtrace.libraries.spelling import SeedKeyword, Spelling

PROFILE = Profile(
    spelling=Spelling(keywords=[SeedKeyword("seed", ("*.shuffle", "*.train_test_split"))]),
    inner_streams_help="a streamed dataset's state_dict leaves out its shuffle buffer: on a resume, read the stream from "
    "its start and skip as many rows as were used, as with itertools.islice",
)
