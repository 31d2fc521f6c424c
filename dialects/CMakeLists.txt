add_subdirectory(Graph)
add_subdirectory(Flow)
add_subdirectory(Tile)
