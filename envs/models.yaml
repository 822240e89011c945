# For the rules that load a model. conda-forge lacks nnsight and has an old trl, so pip installs the stack.
channels: [conda-forge]
dependencies:
  - python=3.11.17
  - pip=26.2.1
  - pip:
      - accelerate==1.16.0
      - chardet==7.8.0
      - datasets==5.2.0
      - filelock==4.7.0
      - huggingface-hub==2.8.0
      - jinja2==3.1.6
      - nnsight==0.8.1
      - numpy==2.4.6
      - pandas==3.1.2
      - peft==0.22.0
      - pyarrow==27.0.0
      - pydantic==2.14.4
      - pyyaml==6.0.5
      - safetensors==0.8.0
      - scipy==1.17.1
      - tokenizers==0.23.3
      - torch==2.13.0
      - transformers==5.27.1
      - trl==1.20.0
