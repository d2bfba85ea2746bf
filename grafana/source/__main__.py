from grafana.source.files import generated_files

for path, text in generated_files().items():
    path.write_text(text, encoding="utf-8")
    print(path)
