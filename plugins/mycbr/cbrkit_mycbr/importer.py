"""The importer of myCBR projects, which are ZIP archives of XML files."""

import zipfile
from pathlib import Path
from typing import ClassVar
from xml.etree.ElementTree import Element

from cbrkit import DataError
from cbrkit.core import Examples
from cbrkit.io import Imported, Importer, Reading, open_archive, parse_xml, read_member
from cbrkit_mycbr.project import ProjectConverter


def _write_sample(path: Path) -> None:
    model = '<model><concept name="Car"><desc name="fuel" type="Symbol"/></concept></model>'
    cases = '<instances name="Car"><instance id="a"><att name="fuel" value="diesel"/></instance></instances>'
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("cars.myCBR", f"<Project>{model}</Project>")
        archive.writestr("cars.myCB", f"<Project>{cases}</Project>")


class MyCBR(Importer):
    """A myCBR project, with its similarity model. Each amalgamation besides the active one becomes a profile."""

    name: ClassVar[str] = "prj"
    examples: ClassVar[Examples] = ({"sample": _write_sample},)

    def convert(self, path: Path, reading: Reading) -> Imported:
        with open_archive(path) as archive:
            documents = {
                suffix: parse_xml(read_member(archive, member), f"{path}, {member.filename}")
                for member in archive.infolist()
                if (suffix := Path(member.filename).suffix.lower()) in (".mycbr", ".mycb", ".myexp")
                and not Path(member.filename).name.startswith("._")  # macOS metadata
            }
        if ".mycbr" not in documents:
            raise DataError(f"{path} is no myCBR project: it has no .myCBR file with the model")
        converter = ProjectConverter(documents[".mycbr"], documents.get(".mycb", Element("Project")))
        config = converter.build_config()
        if any("".join(element.itertext()).strip() for element in documents.get(".myexp", ())):
            converter.add_warning("Descriptions", "the explanations of concepts and attributes are left out")
        return Imported(config, converter.warnings)
