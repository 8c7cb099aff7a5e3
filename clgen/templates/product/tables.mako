## The prologues' tables of constants. A GPU's constant memory serves one address at a time, and its local memory many.
<%!
  from clgen.ir.dtypes import float32, uint32
%>
<%def name="declare(prologues, by_bytes=None)">
<%
  tables = {
      f"{name}_table{at}": table
      for name, prologue in prologues.items() for at, table in enumerate(prologue.tables) if isinstance(table, tuple)
  }
  is_shared = tables and not kernel.device.is_cpu
%>
% for name, table in tables.items():
  % if by_bytes and name == by_bytes.replaced:
<% continue %>
  % endif
<% kernel.table(f"{name}_constants" if is_shared else name, table, float32) %>\
  % if is_shared:
__local float ${name}[${len(table)}];
for (int at = get_local_id(0); at < ${len(table)}; at += ${group_size}) ${name}[at] = ${name}_constants[at];
  % endif
% endfor
% if by_bytes:
<% kernel.table("byte_table_constants", by_bytes.words, uint32) %>\
__local uint4 byte_table[${by_bytes.local_bytes // 16}];
for (int at = get_local_id(0); at < ${by_bytes.local_bytes // 16}; at += ${group_size}) byte_table[at] = (uint4)byte_table_constants[at / ${by_bytes.banks // 4}];
__local const uint *const own_copy = (__local const uint *)byte_table + get_local_id(0) % ${by_bytes.banks};
% endif
% if is_shared:
barrier(CLK_LOCAL_MEM_FENCE);
% endif
</%def>
