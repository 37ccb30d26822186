"""The plugins available to one config: built in, installed, or defined in a trusted local file."""

import runpy
from pathlib import Path

from cbrkit.core.errors import PluginError, blame
from cbrkit.core.plugin import Plugin, find_plugin, list_plugin_names


class Registry:
    """The plugins that one config can name. A plugin is imported only when it is looked up.

    Example:
        >>> Registry().find(cbrkit.AttributeType, "number").__name__
        'Number'
    """

    def __init__(self) -> None:
        self.local: dict[tuple[str, str], type[Plugin]] = {}
        """The plugins from local files, by kind and name."""

    def add_file(self, path: Path) -> None:
        """Execute a Python file, and register the plugins that it defines with a `name`.

        Args:
            path: The file. It must be trusted.

        Raises:
            PluginError: The file raises an exception, annotates `name`, or reuses the name of another plugin.
        """
        module_name = f"cbrkit_local_{path.stem}"
        try:
            namespace = runpy.run_path(str(path), run_name=module_name)
        except Exception as error:
            raise blame(f"plugin file {path}", error) from error
        for member in namespace.values():
            if isinstance(member, type) and issubclass(member, Plugin) and member.__module__ == module_name:
                member.model_rebuild(_types_namespace=namespace)
                self._register_plugin(member, path)

    def _register_plugin(self, plugin: type[Plugin], path: Path) -> None:
        if "name" in plugin.model_fields:
            hint = 'write `name = "..."` without a type; with one it is an option'
            raise PluginError(f"{path}: in {plugin.__name__}, {hint}")
        if "name" not in vars(plugin):
            return
        if plugin.name in self.names(plugin.base()) and self.local.get((plugin.kind, plugin.name)) is not plugin:
            raise PluginError(f"{path}: there is already a {plugin.kind} named {plugin.name!r}; rename yours")
        self.local[plugin.kind, plugin.name] = plugin

    def names(self, base: type[Plugin]) -> list[str]:
        """List the plugins of one kind without importing them.

        Args:
            base: The base class of the kind, such as `Measure`.

        Returns:
            The sorted names.
        """
        return list_plugin_names(base, self.local)

    def find(self, base: type[Plugin], name: str) -> type[Plugin]:
        """Look up and import a plugin.

        Args:
            base: The base class of the kind, such as `Measure`.
            name: The plugin's name.

        Returns:
            The plugin's class.

        Raises:
            ValueError: The name is unknown or ambiguous, or the plugin cannot be imported or has another base class.
        """
        return find_plugin(base, name, self.local)
