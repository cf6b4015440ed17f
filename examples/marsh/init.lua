-- Commons harvest as it is. It loads `components`, which is now the file beside this one.
return require 'meltingpot.lua.levels.commons_harvest.init'
