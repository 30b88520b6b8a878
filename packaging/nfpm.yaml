# The .deb and .rpm packages. scripts/release runs nfpm in a directory that holds
# the files named here, and sets the variables.
name: rankshim
arch: amd64
version: ${VERSION}
version_schema: none
release: "1"
section: science
maintainer: ${MAINTAINER}
description: |
  Launcher for distributed training under Slurm and MPI
  Works out each rank's number, master address and GPU, then runs the trainer.

contents:
  - src: rankshim
    dst: /usr/bin/rankshim
    file_info: {mode: 0755}
  - src: rankshim.1.gz
    dst: /usr/share/man/man1/rankshim.1.gz
    file_info: {mode: 0644}
  - src: rankshim.bash
    dst: /usr/share/bash-completion/completions/rankshim
    file_info: {mode: 0644}
  - src: _rankshim
    dst: /usr/share/zsh/vendor-completions/_rankshim
    file_info: {mode: 0644}
    packager: deb
  - src: _rankshim
    dst: /usr/share/zsh/site-functions/_rankshim
    file_info: {mode: 0644}
    packager: rpm

overrides:
  deb:
    depends: ["libc6 (>= 2.28)"]
  rpm:
    depends: ["glibc >= 2.28"]

rpm:
  buildhost: localhost # not the real one, which would differ between builds
