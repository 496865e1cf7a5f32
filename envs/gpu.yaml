# As cpu.yaml, for the jobs that run a network. conda picks the CUDA build of torch where it finds a driver:
# on a login node without one, set CONDA_OVERRIDE_CUDA=12.9 (or your driver's version) while creating this.
channels:
  - conda-forge
dependencies:
  - python=3.11
  - astropy-base>=7.2
  - click>=8.2
  - numba>=0.64
  - numpy>=2.4.5
  - pandas>=2.3.3
  - pyarrow>=19.0.1
  - pydantic>=2.11
  - python-isal>=1.7
  - pytorch>=2.11
  - pyyaml>=6.0.3
  - safetensors>=0.6.1
  - scipy>=1.15
  - tqdm>=4.66
  - xraydb>=4.5
