from rngtrace.libraries.profile import Profile, Remedy

PROFILE = Profile(
    remedies=[
        Remedy(
            ("unseeded",),
            ("faker.generator:<module>",),
            "call Faker.seed(seed) before the first fake value; random.seed does not reach Faker's generator",
            statement="`faker.Faker`.seed({})",
        )
    ]
)
