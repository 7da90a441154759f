from rngtrace.libraries.profile import Profile
from rngtrace.libraries.spelling import SeedKeyword, Spelling

PROFILE = Profile(spelling=Spelling(keywords=[SeedKeyword("seed", ("networkx.*",))]))
