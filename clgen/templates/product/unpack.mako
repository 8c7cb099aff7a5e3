## Writes out a factor that a prologue computes, one run for each work-item.
<%namespace name="tables" file="tables.mako"/>
${tables.declare({reader.name: reader.prologue})}
const index_t run = (index_t)get_group_id(0) * ${group_size} + (index_t)get_local_id(0);
if (run < run_count) {
  ${walk.locate("run")}
  ${reader.declare()}
  ${reader.load(walk.offset)}
  ${output.dtype.c_type} values[${reader.width}];
  ${reader.compute("values", output.dtype)}
  const index_t output_at = ${walk.offset("output")};
  ${output.write("output_at", vectors.lanes("values", reader.width))}
}
