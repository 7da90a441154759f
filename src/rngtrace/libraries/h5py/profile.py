from rngtrace.libraries.profile import Profile, Writer

PROFILE = Profile(writers=[Writer("h5py._hl.files", "make_fid", (0, "name"), mode=(1, "mode"))])
