# Installs the licence notices of the libraries whose headers are compiled into Tenon, where the
# system keeps them as Debian does.
function(tenon_install_notices destination)
  tenon_packages(packages library command server)
  foreach(package IN LISTS packages)
    file(REAL_PATH /usr/share/doc/${package}/copyright notice)
    install(FILES ${notice} DESTINATION ${destination} RENAME ${package}.txt OPTIONAL)
  endforeach()
endfunction()
