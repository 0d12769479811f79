import io
import zipfile


def skill_text(name, description="Does a thing.", more=""):
    return f"---\nname: {name}\ndescription: {description}\n{more}---\n\nThe steps of {name}.\n"


def put(top, folder, text=None):
    file = top / folder / "SKILL.md"
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(skill_text(file.parent.name) if text is None else text)
    return file.parent


def archive(members, compression=zipfile.ZIP_DEFLATED):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", compression) as packed:
        for name, content in members.items():
            packed.writestr(name, content)
    return buffer.getvalue()
