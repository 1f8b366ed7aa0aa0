name: doc_reader
description: Read a Markdown document.
inputs:
  doc_path: {type: string, description: The file to read}
outputs:
  content: {type: string}
