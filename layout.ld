/* The kernel maps a program in large blocks around each page that runs. Code that many runs never
   reach is gathered here, so that it does not come into memory with its neighbours.
   The patterns match mangled names. One that is stale or missing costs only memory. */
SECTIONS {
  .text.features : {
    /* MCP and editors. Most of serde's instances are for their messages. */
    *(.text.*rmcp* .text.*agent_client_protocol* .text.*deputize*serve[0-9.]* .text.*deputize3mcp*)
    *(.text.*serde_with* .text.*serde_path_to_error* .text.*serde..private* .text.*serde7private*)
    *(.text.*PhantomData*DeserializeSeed*)
    /* Typed reports */
    *(.text.*jsonschema* .text.*referencing* .text.*fluent_uri*)
    /* The embedded model */
    *(.text.*model*local* .text.*llguidance* .text.*derivre* .text.*toktrie* .text.*tiktoken*)
    *(.text.*rayon*)
    /* The chat, prompts and progress bars */
    *(.text.*deputize4chat* .text.*deputize..chat* .text.*ratatui* .text.*crossterm* .text.*nucleo*)
    *(.text.*dialoguer* .text.*indicatif*)
    /* Edits, confinement, searching and fetching */
    *(.text.*similar* .text.*deputize*worktree* .text.*deputize*sandbox*)
    *(.text.*regex* .text.*aho_corasick* .text.*html5ever* .text.*htmd*)
    /* Sorting, which has a large copy for each type, mostly for the above */
    *(.text.*core5slice4sort*)
  }
} INSERT AFTER .text;
