# The tarball, .deb and .rpm of a release build: what install.cmake installs, and the licences of what is linked in.
install(DIRECTORY ${ONPAR_STATIC_LIBRARIES}/licenses/ DESTINATION ${CMAKE_INSTALL_DOCDIR}/third-party)

set(CPACK_GENERATOR TGZ DEB RPM)
set(CPACK_PACKAGE_FILE_NAME onpar-${PROJECT_VERSION}-linux-${ONPAR_ARCH})
set(CPACK_PACKAGE_VENDOR "The onpar project")
set(CPACK_PACKAGE_CONTACT ${CPACK_PACKAGE_VENDOR})
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "Finds the time that a GPU cluster loses")
set(CPACK_PACKAGE_DESCRIPTION "onpar says whether a run or a node is on par with a reference, where the time\n"
                              "went and how to win it back, and signs the result.")
list(JOIN CPACK_PACKAGE_DESCRIPTION "" CPACK_PACKAGE_DESCRIPTION)
set(CPACK_PRE_BUILD_SCRIPTS ${CMAKE_CURRENT_LIST_DIR}/package_layout.cmake)
set(CPACK_VERBATIM_VARIABLES ON)

string(REPLACE x86_64 amd64 CPACK_DEBIAN_PACKAGE_ARCHITECTURE ${ONPAR_ARCH})
string(REPLACE aarch64 arm64 CPACK_DEBIAN_PACKAGE_ARCHITECTURE ${CPACK_DEBIAN_PACKAGE_ARCHITECTURE})
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_DEPENDS "libc6 (>= 2.28)")
set(CPACK_DEBIAN_PACKAGE_SECTION admin)

set(CPACK_RPM_FILE_NAME onpar-${PROJECT_VERSION}-1.${ONPAR_ARCH}.rpm)
set(CPACK_RPM_PACKAGE_ARCHITECTURE ${ONPAR_ARCH})
set(CPACK_RPM_PACKAGE_DESCRIPTION ${CPACK_PACKAGE_DESCRIPTION})
set(CPACK_RPM_PACKAGE_LICENSE Apache-2.0)
set(CPACK_RPM_PACKAGE_REQUIRES "glibc >= 2.28")
set(CPACK_RPM_PACKAGE_AUTOREQPROV no)
# The packaged file is to be the very one that was checked, so rpmbuild may not process it.
set(CPACK_RPM_SPEC_MORE_DEFINE "%define __os_install_post %{nil}\n%define _build_id_links none\n%define _buildhost localhost")
foreach(others man man/man1 bash-completion bash-completion/completions zsh zsh/site-functions fish fish/vendor_completions.d)
  list(APPEND CPACK_RPM_EXCLUDE_FROM_AUTO_FILELIST_ADDITION /usr/share/${others})
endforeach()

include(CPack)
