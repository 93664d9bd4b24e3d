# CPack runs this on the staged files, to meet the conventions of each format.
set(share ${CPACK_TEMPORARY_DIRECTORY}/usr/share)
if(NOT CPACK_GENERATOR STREQUAL TGZ)
  execute_process(COMMAND gzip -9n ${share}/man/man1/onpar.1 COMMAND_ERROR_IS_FATAL ANY)
endif()
if(CPACK_GENERATOR STREQUAL DEB)
  file(RENAME ${share}/zsh/site-functions ${share}/zsh/vendor-completions)
  file(RENAME ${share}/doc/onpar/LICENSE ${share}/doc/onpar/copyright)
endif()
