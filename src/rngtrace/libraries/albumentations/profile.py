from rngtrace.libraries.profile import Profile, Remedy
from rngtrace.libraries.spelling import SeedKeyword, Spelling

_IN_WORKERS = (
    "give the DataLoader worker_init_fn=seed_worker, with this at the top level of the module: "
    "def seed_worker(_): transform.set_random_seed(torch.initial_seed() % 2**32)"
)

PROFILE = Profile(
    spelling=Spelling(keywords=[SeedKeyword("seed", ("albumentations.*Compose",))]),
    remedies=[
        Remedy(
            ("unseeded",),
            ("albumentations.core:set_random_seed",),
            "pass seed= to Compose, which no global seed reaches; a transform outside one has set_random_seed(seed). "
            f"With workers, also {_IN_WORKERS}",
        ),
        Remedy(
            ("duplicate-stream",),
            ("albumentations:__call__",),
            f"each worker has a copy of the transform: {_IN_WORKERS}",
            reseeding="{}.set_random_seed({})",
        ),
    ],
)
