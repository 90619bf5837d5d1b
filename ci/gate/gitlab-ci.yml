# A job for .gitlab-ci.yml. Give it your own image, build and compile, and the address of a release.
compile-time:
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
  variables:
    GIT_SUBMODULE_STRATEGY: recursive
  cache:
    key: actprof-store
    # Without this, merge requests cannot read what the protected branch has stored.
    unprotect: true
    when: always
    paths: [.actprof-store]
  script:
    - curl --fail --location "$ACTPROF_TARBALL" | tar -xz -C /usr/local --strip-components=1
    - actprof gate --store .actprof-store -o actprof-gate --build make -- build/my-opt input.mlir --cse
  artifacts:
    when: always
    expose_as: compile time
    paths: [actprof-gate/diff.html]
