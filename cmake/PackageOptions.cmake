# Read by CPack. Only the MPI module needs these libraries, so the .deb suggests them and does not depend on them.
set(SHLIBDEPS_EXECUTABLE dpkg-shlibdeps -xlibopenmpi3 -xlibmetis5)
