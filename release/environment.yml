# What scripts/wheel takes from conda-forge. The compiler and the libraries are the newest, so a wheel's build also
# shows that the sources still build with those.
channels:
  - conda-forge
dependencies:
  # The oldest C library and the oldest Python that the wheel runs with.
  - sysroot_linux-64 =2.28
  - python =3.10

  - gxx_linux-64 =16
  - auditwheel
  - cmake
  - meson
  - meson-python
  - ninja
  - patchelf
  - pip
  - pkg-config
  - pyelftools
  - wheel

  - clblast
  - fmt =12
  - icu
  - libboost-devel =1.91
  - nlohmann_json
  - ocl-icd
  - opencl-headers
  - pugixml
  - tbb-devel
  - tomlplusplus
  - xtensor =0.27
